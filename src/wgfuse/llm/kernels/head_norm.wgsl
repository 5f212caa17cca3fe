// Qwen3 alone: RMSNorm of each query and key, and then RoPE and the write to the cache.
//
// The norm needs a whole head, and no workgroup of qkv.wgsl has one. A thread owns one band.
//
// uses: place

var<storage, read> sequence: Sequence;
var<storage, read> input: array<vec4f>;
var<storage, read> gains: array<vec4f>;  // A query's, and then a key's.

fn run(workgroup: u32) {
    let token = team_token(workgroup);
    if token >= sequence.count {
        return;
    }
    let band = team_band(workgroup);
    let quad = band % HEAD_QUADS;
    let head = token * QKV_BANDS + band - quad;
    var value = input[head + quad];
    if band < FIRST_VALUE {
        var squares = vec4f();
        for (var i = head; i < head + HEAD_QUADS; i++) {
            squares += input[i] * input[i];
        }
        value *= inverseSqrt(sum_of(squares) / f32(HEAD_SIZE) + EPSILON);
        value *= gains[select(HEAD_QUADS, 0u, band < FIRST_KEY) + quad];
    }
    place(token, band, value);
}
