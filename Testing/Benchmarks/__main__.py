from Testing.figures import write_figures

write_figures("benchmark")
