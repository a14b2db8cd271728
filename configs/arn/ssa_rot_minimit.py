_base_ = "ssa_rot_hmdb.py"
data = dict(type="minimit")
