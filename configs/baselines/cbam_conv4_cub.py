_base_ = "proto_conv4_cub.py"
model = dict(encoder=dict(attention=dict(gate=dict(type="CBAM", after=2))))
