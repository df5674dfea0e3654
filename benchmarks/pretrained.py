"""Draw two pretrained models, and check every parameter's gradient against PyTorch's own.

It needs `transformers`: python benchmarks/pretrained.py resnet|gpt2 [BATCH] [PICTURE.png]
"""

import re
import resource
import sys
import time

import torch
import transformers

import microtape as mt
from microtape.analysis.derivatives import differentiated, gradient_in
from microtape.tracing.capture import trace_of

TEXT = "The gradient of a sum is the sum of the gradients, and so on."


def resnet(batch):
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    model.resnet.encoder.stages[2].register_forward_hook(lambda *call: call[2].retain_grad())
    pixels, labels = torch.randn(batch, 3, 224, 224), torch.full((batch,), 281)
    return model, lambda: model(pixels, labels=labels).loss.backward()


def gpt2(batch):
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer([TEXT] * batch, return_tensors="pt").input_ids

    def step():
        result = model(tokens, labels=tokens, output_attentions=True)
        result.attentions[2].retain_grad()
        result.loss.backward()

    return model, step


def timed(action):
    start = time.process_time()
    return action(), time.process_time() - start


def main(name, batch="1", path=None):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, step = {"resnet": resnet, "gpt2": gpt2}[name](int(batch))
    _, plain = timed(step)
    wanted = {parameter: parameter.grad for parameter in model.parameters()}
    model.zero_grad()
    with mt.record() as tape:
        _, recorded = timed(step)
    picture, drawn = timed(lambda: mt.draw(tape, order=1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    size = " × ".join(re.search(r'width="(\d+)" height="(\d+)"', picture.svg).groups())
    print(f"step {plain:.1f} s, recorded {recorded:.1f} s, drawn {drawn:.1f} s of CPU time")
    print(f"{len(tape)} ops, {size} px, peak memory of the process {peak:.1f} GiB")
    if path:
        picture.save(path)
    trace, worst = differentiated(trace_of(tape)), 0.0
    for parameter, gradient in wanted.items():
        assert torch.equal(parameter.grad, gradient), "recording changed a gradient"
        shown = trace.value(gradient_in(trace, trace.first_pass, trace.find(parameter)))
        worst = max(worst, abs(shown - gradient.numpy()).max() / float(gradient.abs().max()))
    print(f"largest difference from PyTorch's gradient: {worst:.0e} of its largest element")


if __name__ == "__main__":
    main(*sys.argv[1:])
