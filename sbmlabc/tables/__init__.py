"""Tables as people keep them: text files, workbooks, DataFrames and arrays."""
