"""Any node's API answers for the whole cluster."""

from functools import partial

from tidegauge.cluster.node import Node
from tidegauge.cluster.peers import PATH, NodePeers
from tidegauge.service.asking import Peers, Question


def attach_node(node: Node) -> None:
    node.parts[Peers] = peers = NodePeers(node)
    node.on_reload.append(peers.renew_trust)
    node.on_stop.append(peers.close)
    for question in node.parts[Question]:
        node.route("POST", PATH + question.name, partial(peers.answer, question), question.level)
