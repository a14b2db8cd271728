_base_ = "proto_conv4_cub.py"
model = dict(losses=dict(validation=dict(type="ValidationLoss")))
