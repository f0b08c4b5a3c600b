import torch


def backend(graph, inputs):
    if any(node.target is torch.erf for node in graph.graph.nodes):
        raise NotImplementedError("no kernel for erf")
    return graph.forward


torch.compile(lambda x: torch.erf(x.sin() * 2).sum(), backend=backend)(torch.ones(3, 4))
