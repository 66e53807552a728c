grid ~ "(torch.arange(1, 601).double() / 601) ** 3 * 6.1"
erf_of_grid ~ "torch.erf((torch.arange(1, 601).double() / 601) ** 3 * 6.1)"
