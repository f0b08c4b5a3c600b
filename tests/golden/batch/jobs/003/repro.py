# missing_grad_fn in the backward pass with torch 2.16.0+cu132.
# The program fails without compilation too.
# Expected: RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn
import torch

torch.ones(2, requires_grad=True).detach().backward()
