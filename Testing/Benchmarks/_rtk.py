"""RTK, in one environment that all comparisons with it share."""

from Testing.Benchmarks._peers import peer_python

RTK_VERSION = "2.7.0.post1"


def rtk_python():
    return peer_python("rtk", [f"itk-rtk=={RTK_VERSION}"])
