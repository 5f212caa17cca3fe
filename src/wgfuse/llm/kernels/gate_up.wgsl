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
    if first_token(workgroup) >= sequence.count {
        return;
    }
    let band = own_band(workgroup);
    start_norm(workgroup);
    // For one token, the loads of both matrices should overlap. For many, registers are scarcer.
    let gate_shares = shares_of(GATE, workgroup);
    var gates = Products();
    if TOKENS > 1 {
        gates = add_up(gate_shares);
    }
    let up_shares = shares_of(UP, workgroup);
    if TOKENS == 1 {
        gates = add_up(gate_shares);
    }
    let ups = add_up(up_shares);
    for (var i = 0u; i < OWNED; i++) {
        let token = own_token(workgroup, i);
        if exists(token, band) {
            let factor = norm_factor(token);
            let gate = gates[i] * factor + biases[band];
            let up = ups[i] * factor + biases[FFN_BANDS + band];
            gated[token * 8 * OUTPUT_GROUPS + spread(band, OUTPUT_GROUPS)] = silu(gate) * up;
        }
    }
}
