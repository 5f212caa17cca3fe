// RoPE and the write to the cache, where qkv.wgsl cannot do them.
//
// Qwen3 first takes the RMSNorm of each query and key. That needs a whole head, and no workgroup
// of qkv.wgsl has one. A thread owns one band.

var<storage, read> sequence: Sequence;
var<storage, read> input: array<vec4f>;
var<storage, read> gains: array<vec4f>;  // A query's, and then a key's.
var<storage, read> rope: array<vec4f>;  // For each position and quad: cos, sin, cos, sin.
var<storage, read_write> projections: array<vec4f>;
var<storage, read_write> cache: array<u32>;

fn run(workgroup: u32) {
    let token = first_token(workgroup);
    if token >= sequence.count {
        return;
    }
    let band = own_band(workgroup);
    let quad = band % HEAD_QUADS;
    let head = token * QKV_BANDS + band - quad;
    var value = input[head + quad];
    if HEAD_NORM && band < FIRST_VALUE {
        var squares = vec4f();
        for (var i = 0u; i < HEAD_QUADS; i++) {
            squares += input[head + i] * input[head + i];
        }
        value *= inverse_rms(sum_of(squares), HEAD_SIZE);
        value *= gains[select(HEAD_QUADS, 0u, band < FIRST_KEY) + quad];
    }
    rotate_and_cache(token, band, value);
}
