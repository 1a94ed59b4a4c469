"""Compiles or loads the kernels once: before CI's tests, and before group.py forks its ranks."""

import numpy as np
import torch

import harmonium as hm

torch.set_num_threads(1)
hm.fit(hm.RBM(2, 2), np.eye(2), steps=1)
for units in 2, [hm.Gaussian(1), 1]:
    model = hm.DBM(units, [2, 2])
    hm.fit(model, np.eye(2), steps=1, method=hm.PCD(sampler=hm.ParallelTempering()))
