"""Standing filters that keep their place in a table: consumers, and the rules of `detect`.

positions    what a consumer has passed and been given, and the commit that moves it
consuming    the batches of `consume`
rules        reading the rules that `detect` is given
sigma_files  reading Sigma files, with pySigma
sigma_tree   a Sigma condition as a filter
conditions   the conditions on text that only Sigma has
detecting    a run of `detect`
"""
