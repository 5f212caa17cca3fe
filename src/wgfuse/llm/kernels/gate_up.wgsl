// RMSNorm, the gate and up projections, and SiLU(gate) * up.
//
// A team owns the same band of both matrices.

var<storage, read> sequence: Sequence;
var<storage, read> biases: array<vec4f>;  // The gate's, and then the up projection's.
var<storage, read_write> gated: array<vec4f>;

const OUTPUT_GROUPS = (FFN_BANDS + 7) / 8;

fn run(workgroup: u32) {
    if first_token(workgroup) >= sequence.count {
        return;
    }
    let band = own_band(workgroup);
    start_norm(workgroup);
    var products = multiply_both(GATE, UP, workgroup);
    for (var i = 0u; i < OWNED; i++) {
        let token = own_token(workgroup, i);
        if in_bounds(token, band) {
            let factor = norm_factor(token);
            let gate = products[0][i] * factor + biases[band];
            let up = products[1][i] * factor + biases[FFN_BANDS + band];
            gated[token * 8 * OUTPUT_GROUPS + swizzle(band, OUTPUT_GROUPS)] = silu(gate) * up;
        }
    }
}
