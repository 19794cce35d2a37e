"""Isotonic regression on a partial order, by repeated minimum cuts (Maxwell and Muckstadt, 1985).

The solution pools the items into blocks, each of which takes its weighted mean. The same blocks are
best under squared error, Gini, entropy, the Poisson deviance, and any choice between two labels.
"""

import numpy as np


def find_blocks(
    precedes: np.ndarray, terms: np.ndarray, n: int, links: np.ndarray, flow: np.ndarray
) -> int:
    """Number the blocks of the first `n` items in `links[0]`, and return how many there are.

    Item i may not exceed item j where `precedes[i, j]`. `terms[0]` holds the items' totals and
    `terms[1]` their weights. The rest of `terms` (3, n), `links` (4, n) and `flow` (n, n) is
    scratch. This allocates nothing and calls nothing, so that the annealer can compile it.
    """
    surplus, block, members, queue, source = terms[2], links[0], links[1], links[2], links[3]
    for i in range(n):
        block[i] = 0
    current, n_blocks = 0, 1
    while current < n_blocks:
        size, total, weight, tiny = 0, 0.0, 0.0, 0.0
        for i in range(n):
            if block[i] == current:
                members[size] = i
                size += 1
                total, weight = total + terms[0, i], weight + terms[1, i]
                tiny += 1e-13 * abs(terms[0, i])
        for i in members[:size]:
            surplus[i] = terms[0, i] - terms[1, i] * (total / weight) if weight > 0 else 0.0
            for j in members[:size]:
                flow[i, j] = 0.0
        # An item above the mean passes its surplus up the order, to items below the mean. Those
        # that still have some, and all that they can reach, must lie above the others.
        while True:
            reached, head, end = 0, 0, -1
            for i in members[:size]:
                source[i] = i if surplus[i] > tiny else -1
                if source[i] >= 0:
                    queue[reached] = i
                    reached += 1
            while head < reached and end < 0:
                i = queue[head]
                head += 1
                for j in members[:size]:
                    if source[j] < 0 and (precedes[i, j] or flow[j, i] > tiny):
                        source[j], queue[reached] = i, j
                        reached += 1
                        end = j if surplus[j] < -tiny else end
            if end < 0:
                break
            j, amount = end, -surplus[end]
            while source[j] != j:
                amount = amount if precedes[source[j], j] else min(amount, flow[j, source[j]])
                j = source[j]
            amount = min(amount, surplus[j])
            surplus[j] -= amount
            surplus[end] += amount
            while source[end] != end:
                flow[source[end], end] += amount
                flow[end, source[end]] -= amount
                end = source[end]
        if 0 < reached < size:
            for i in queue[:reached]:
                block[i] = n_blocks
            n_blocks += 1
        else:
            current += 1
    return n_blocks
