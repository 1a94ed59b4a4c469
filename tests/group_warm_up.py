"""Loads the kernels once, in the process that the ranks of group.py are forked from."""

import numpy as np
import torch

import harmonium as hm

torch.set_num_threads(1)
for units in 2, [hm.Gaussian(1), 1]:
    model = hm.DBM(units, [2, 2])
    hm.fit(model, np.eye(2), steps=1, method=hm.PCD(sampler=hm.ParallelTempering()))
