_base_ = "ta_sa_hmdb.py"
data = dict(type="ucf101")
model = dict(encoder=dict(attention=dict(spatial=dict(offset=1.5), temporal=dict(offset=1.0))))
