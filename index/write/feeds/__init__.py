"""Loading each line of each file once, however files grow, rotate, move or fail.

records     what a table stores about each file, and how that is found
identity    which record, if any, a file continues
examined    the files of one load, as read, and those that it leaves out
vouching    tells from its rows whether a file is one that release 2 loaded
selection   which bytes of which files one load reads
landing     the load itself, which goes on without the files that fail
loaded      the files' part in the load's commit
trials      finds the files that made a load fail
"""
