_base_ = "sosn_hmdb.py"
model = dict(pooler=dict(type="AveragePooler"), head=dict(type="ProtoHead"))
