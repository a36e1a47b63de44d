"""Reads many snapshots as one input, in a stream. Start reading at gather.py."""
