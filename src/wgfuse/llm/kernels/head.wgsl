// The last RMSNorm, the logits, and the penalties on tokens that have been used.
//
// A band is four tokens of the vocabulary.

var<storage, read> sequence: Sequence;
var<storage, read> uses: array<vec4u>;
var<storage, read_write> logits: array<vec4f>;

fn run(workgroup: u32) {
    if first_token(workgroup) >= sequence.count {
        return;
    }
    let band = own_band(workgroup);
    let used = uses[band];
    start_norm(workgroup);
    let products = multiply(MATRIX, workgroup);
    for (var i = 0u; i < OWNED; i++) {
        let token = own_token(workgroup, i);
        if in_bounds(token, band) {
            let raw = products[i] * norm_factor(token);
            logits[token * VOCABULARY_BANDS + band] = penalised(raw, band, used, sequence.sampling);
        }
    }
}
