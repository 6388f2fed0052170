"""Executors, which turn files into stored partitions on this machine or on a cluster.

A plan has one value for each of a known number of partitions. Reading cannot know that number beforehand, so
an executor's task may store any number of values. Inside an executor's context, fits use the same workers.
"""
