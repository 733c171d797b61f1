"""Loading each line of each file once, however files grow, rotate, move or fail.

records     finds what a table has recorded of some files
identity    which record, if any, a file continues
examined    the files of one load, as read, and those that it leaves out
upgrading   goes on from the records of format 2
selection   which bytes of which files one load reads
landing     the load itself, which goes on without the files that fail
loaded      the files' part in the load's commit
trials      finds the files that made a load fail
"""
