// Chooses the next token, in one workgroup.

var<storage, read> sequence: Sequence;
var<storage, read> logits: array<vec4f>;
var<storage, read_write> tokens: array<u32>;
var<workgroup> exchange: array<vec4f, THREADS>;

fn run(workgroup: u32) {
    if sequence.count == 0 {
        return;
    }
    let token = sample_token(sequence.sampling, sequence.sampling.seed, sequence.length);
    if thread == 0 {
        tokens[sequence.length] = token;
    }
}

fn read_logits(band: u32) -> vec4f {
    return logits[band];
}
