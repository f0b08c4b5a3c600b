"""Programs that fail on a GPU, by name. The faults are planted, except for the CUDA graph skip."""

import sys

import torch
import torch._inductor.config
from torch import nn


class Block(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 64), activation, nn.Linear(64, 32))

    def forward(self, x):
        return x + self.layers(x)


def broken_relu(fault):
    torch._inductor.config.triton.inject_relu_bug_TESTING_ONLY = fault
    model = nn.Sequential(*[Block(nn.ReLU() if i == 2 else nn.GELU()) for i in range(4)]).cuda()
    x = torch.randn(4, 16, 32, device="cuda")
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(model)(x), model(x), rtol=1e-3, atol=1e-3)


class Recommender(nn.Module):
    """DLRM's shape: embeddings and dense features, their pairwise products, and a tower."""

    def __init__(self):
        super().__init__()
        self.bottom = nn.Sequential(nn.Linear(13, 32), nn.ReLU(), nn.Linear(32, 16))
        self.tables = nn.ModuleList(nn.Embedding(100, 16) for _ in range(3))
        self.top = nn.Sequential(nn.Linear(22, 16), nn.ReLU(), nn.Linear(16, 1))
        self.register_buffer("pairs", torch.tril_indices(4, 4, -1))

    def forward(self, dense, sparse):
        x = self.bottom(dense)
        features = torch.stack([x, *(table(sparse[:, i]) for i, table in enumerate(self.tables))], 1)
        products = (features @ features.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([x, products], 1)).sigmoid()


def recommend():
    inputs = torch.randn(8, 13, device="cuda"), torch.randint(100, (8, 3), device="cuda")
    loss = torch.compile(Recommender().cuda())(*inputs).mean()
    loss.backward()
    print(loss.item())


def misplace(graph):
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.embedding.default):
        with graph.inserting_before(node):
            node.update_arg(1, graph.call_function(torch.ops.aten.add.Tensor, (node.args[1], 10**8)))


def out_of_bounds():
    torch._inductor.config.assert_indirect_indexing = False
    torch._inductor.config.post_grad_custom_post_pass = misplace
    recommend()


def mutated_input():
    def step(x, total):
        total.add_(x.sin())
        return (x @ x).relu()

    compiled = torch.compile(step, mode="reduce-overhead")
    for _ in range(3):
        compiled(torch.randn(8, 8, device="cuda"), torch.zeros(8, 8, device="cuda"))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
