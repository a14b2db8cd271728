_base_ = ["../_base_/models/sosn.py", "../_base_/datasets/hmdb51.py", "../_base_/schedules/arn.py"]
