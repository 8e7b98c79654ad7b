"""The model of `--local`: a low-rank model of all rows, corrected by SVMs on small cells.

Its training time is linear in the rows, and a prediction takes the same few kernel values however
many there were.
"""
