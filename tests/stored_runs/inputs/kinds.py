from torch.nn import functional as F


def mask(x):
    return (x[:, :1] > x[:, 1:2]).float()


def embedding(x):
    return F.normalize(F.adaptive_avg_pool2d(x, 2).flatten(1) - 0.5)
