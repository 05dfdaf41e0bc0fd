"""Run by SpekPy's interpreter: the half-value layer, mean energy and fluence of each beam given as JSON."""

import json
import sys

import spekpy

figures = []
for kvp, filters_mm in json.loads(sys.argv[1]):
    beam = spekpy.Spek(kvp=kvp, th=14, dk=1, z=100)
    beam.multi_filter(list(filters_mm.items()))
    figures.append([beam.get_hvl1(), beam.get_emean(), beam.get_flu() / 100])
print(json.dumps(figures))
