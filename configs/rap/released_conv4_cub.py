_base_ = "proto_conv4_cub.py"
# What the authors' code does, where it differs from their paper. They also set backbone_from.
model = dict(
    encoder=dict(after=3, std=0.01, blocks=1, hidden=256),
    losses=dict(reward=dict(mode="backprop", apart=False)),
)
test_cfg = dict(query=15)
