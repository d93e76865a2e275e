# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""As bindings do: a late dlopen() of libibverbs, and objects that pass from thread to thread."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def verbs(module: str) -> Any:
    return importlib.import_module(f"pyverbs.{module}")


def connect_to_itself() -> tuple[Any, Any, Any]:
    context = verbs("device").Context(name="arbel0")
    pd, cq = verbs("pd").PD(context), verbs("cq").CQ(context, 16)
    qp_module = verbs("qp")
    init = qp_module.QPInitAttr(verbs("enums").IBV_QPT_RC, scq=cq, rcq=cq, cap=qp_module.QPCap())
    qp = qp_module.QP(pd, init)
    attr = qp_module.QPAttr()
    attr.dest_qp_num = qp.qp_num
    attr.ah_attr = verbs("addr").AHAttr(dlid=context.query_port(1).lid)
    qp.to_rts(attr)
    return qp, cq, verbs("mr").MR(pd, 16384, verbs("enums").IBV_ACCESS_LOCAL_WRITE)


def echo(text: str, qp: Any, cq: Any, mr: Any) -> str:
    wr, landing = verbs("wr"), 8192
    mr.write(text, len(text))
    qp.post_recv(wr.RecvWR(num_sge=1, sg=[wr.SGE(mr.buf + landing, len(text), mr.lkey)]))
    qp.post_send(wr.SendWR(num_sge=1, sg=[wr.SGE(mr.buf, len(text), mr.lkey)]))
    completions: list[Any] = []
    while len(completions) < 2:
        completions += cq.poll(2)[1]
    assert not any(completion.status for completion in completions)
    return str(mr.read(len(text), landing), "ascii")


def on_a_new_thread(*call: Any) -> Any:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(*call).result()


objects = on_a_new_thread(connect_to_itself)
print(*(on_a_new_thread(echo, f"hello {i}", *objects) for i in range(2)))
