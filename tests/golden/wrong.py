import torch


def backend(graph, inputs):
    for node in graph.graph.nodes:
        if node.target is torch.cosh:
            node.target = torch.sinh
    graph.recompile()
    return graph.forward


torch.compile(lambda x: torch.cosh(x + 1), backend=backend)(torch.ones(3))
