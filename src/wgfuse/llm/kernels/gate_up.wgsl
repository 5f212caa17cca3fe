// RMSNorm, the gate and up projections, and SiLU(gate) * up.
//
// A team owns the same band of both matrices.
//
// uses: multiply

var<storage, read> sequence: Sequence;
var<storage, read> biases: array<vec4f>;  // The gate's, and then the up projection's.
var<storage, read_write> gated: array<vec4f>;

const OUTPUT_GROUPS = (FFN_BANDS + 7) / 8;

fn run(workgroup: u32) {
    let first = team_token(workgroup);
    if first >= sequence.count {
        return;
    }
    let band = team_band(workgroup);
    let gate_shares = multiply(GATE, band, first);
    let up_shares = multiply(UP, band, first);
    for (var token = first; token < first + TOKENS; token++) {
        let factor = norm_factor(token);
        let gate = team_sum(gate_shares[token - first]) * factor + biases[band];
        let up = team_sum(up_shares[token - first]) * factor + biases[FFN_BANDS + band];
        if writes(token, band) {
            gated[token * 8 * OUTPUT_GROUPS + spread(band, OUTPUT_GROUPS)] = silu(gate) * up;
        }
    }
}

// The bound keeps the divisor finite.
fn silu(x: vec4f) -> vec4f {
    return x / (1 + exp(min(-x, vec4(80.0))));
}
