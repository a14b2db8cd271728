_base_ = "sosn_hmdb.py"
model = dict(pooler=dict(type="NoPooler"))
