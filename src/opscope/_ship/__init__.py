"""Ships a recording folder as Parquet tables, for `opscope ship`. docs/fleet.md describes them.

    slot ─▶ follower ─▶ rows ─▶ spool ─▶ upload ─▶ store

`shipper.py` has the loop. Every module but `progress.py` and `slot_files.py` needs pyarrow.
"""
