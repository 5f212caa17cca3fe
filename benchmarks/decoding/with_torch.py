"""A small Llama in as few PyTorch operations as it takes, in float32, with a KV cache."""

import torch
from torch.nn import functional

from decoding.contenders import Peer


class Eager(Peer):
    """A step keeps its tokens and its position on the device, so the host never waits for one."""

    arithmetic = "float32"

    def __init__(self, oracle, sequences, length):
        config, self.model = oracle.config, oracle
        self.vocabulary, self.epsilon = config.vocab_size, config.rms_norm_eps
        self.heads, size = config.num_attention_heads, config.head_dim
        layers = oracle.model.layers
        attention, gating = [each.self_attn for each in layers], [each.mlp for each in layers]
        self.qkv = [_stacked(it.q_proj, it.k_proj, it.v_proj) for it in attention]
        self.gate_up = [_stacked(it.gate_proj, it.up_proj) for it in gating]
        with torch.device(oracle.device):
            cos, sin = oracle.model.rotary_emb(torch.zeros(1), torch.arange(length)[None])
            sin[..., : size // 2] *= -1
            mask = torch.full((length, length), -torch.inf).triu(1)
            self.tables = torch.cat([cos[0], sin[0], mask], 1)  # One look-up gives all three.
            self.caches = [torch.zeros(2, sequences, self.heads, length, size) for _ in layers]
            self.tokens = torch.zeros(sequences, length + 1, dtype=torch.long)
            self.position = torch.zeros(1, dtype=torch.long)
        self.sizes = size, size, length
        self.step = self.forward

    def forward(self):
        body = self.model.model
        cos, sin, mask = self.tables[self.position].split(self.sizes, 1)
        x = body.embed_tokens(self.tokens[:, self.position][:, 0])
        for layer, qkv, gate_up, cache in zip(
            body.layers, self.qkv, self.gate_up, self.caches, strict=True
        ):
            projected = self._normed(x, layer.input_layernorm) @ qkv
            parts = projected.view(len(x), 3, self.heads, 1, -1).transpose(0, 1)
            turning = parts[:2]
            turning.copy_(torch.addcmul(turning * cos, turning.roll(len(cos[0]) // 2, -1), sin))
            cache.index_copy_(3, self.position, parts[1:])
            scores = torch.add(mask, parts[0] @ cache[0].mT, alpha=len(cos[0]) ** -0.5)
            attended = (scores.softmax(-1) @ cache[1]).view(len(x), -1)
            x = x.addmm_(attended, layer.self_attn.o_proj.weight.T)
            gate, up = (self._normed(x, layer.post_attention_layernorm) @ gate_up).chunk(2, 1)
            x = x.addmm_(functional.silu(gate) * up, layer.mlp.down_proj.weight.T)
        chosen = self.model.lm_head(self._normed(x, body.norm)).argmax(1, keepdim=True)
        self.position += 1
        self.tokens.index_copy_(1, self.position, chosen)

    def generate(self, prompts, count, first):
        """Each prompt is one token."""
        self.tokens[:, :1] = prompts
        self.position.zero_()
        self.step()
        first()
        for _ in range(count - 1):
            self.step()
        return self.tokens[:, 1 : count + 1]

    def _normed(self, x, norm):
        return functional.rms_norm(x, x.shape[1:], norm.weight, self.epsilon)


class Graph(Eager):
    """The step as a CUDA graph. With `compiled`, Inductor fuses its operations first."""

    def __init__(self, oracle, sequences, length, compiled=False):
        super().__init__(oracle, sequences, length)
        forward = torch.compile(self.forward, fullgraph=True) if compiled else self.forward
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.no_grad():
            with torch.cuda.stream(stream):
                for _ in range(3):
                    forward()
            with torch.cuda.graph(graph, stream=stream):
                forward()
        self.step = graph.replay


def _stacked(*linears):
    return torch.cat([linear.weight for linear in linears]).T
