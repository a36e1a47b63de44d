"""Turns a snapshot of a recorder's block, from this process or another, into a ProfileData.

Start reading at snapshot.py.
"""
