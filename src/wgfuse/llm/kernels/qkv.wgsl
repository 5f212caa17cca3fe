// RMSNorm, the projections to queries, keys and values, RoPE, and the write to the cache.
//
// The bands of the three matrices are numbered in a row. They may each have a format of their own.

var<storage, read> sequence: Sequence;
var<storage, read> biases: array<vec4f>;
var<storage, read> rope: array<vec4f>;  // For each position and quad: cos, sin, cos, sin.
var<storage, read_write> projections: array<vec4f>;
var<storage, read_write> cache: array<u32>;

fn run(workgroup: u32) {
    if first_token(workgroup) >= sequence.count {
        return;
    }
    let band = own_band(workgroup);
    let bias = biases[band];
    start_norm(workgroup);
    let products = project(workgroup);
    for (var i = 0u; i < OWNED; i++) {
        let token = own_token(workgroup, i);
        var projected = vec4f();
        if in_bounds(token, band) {
            projected = products[i] * norm_factor(token) + bias;
        }
        if !HEAD_NORM {
            rotate_and_cache(token, band, projected);
        } else if in_bounds(token, band) {
            projections[token * QKV_BANDS + band] = projected;  // For rotate.wgsl.
        }
    }
}

// In one format, the three lie end to end, and QUERY leads to the bands of them all. Otherwise a
// workgroup takes in turn each matrix of which it has a band, as its threads must stay together.
fn project(workgroup: u32) -> Products {
    let first = first_band(workgroup);
    var products = Products();
    if ONE_FORMAT || first < FIRST_KEY {
        products = multiply(QUERY, workgroup);
    }
    if !ONE_FORMAT && first + BANDS > FIRST_KEY && first < FIRST_VALUE {
        let keys = multiply(KEY, workgroup);
        if own_band(workgroup) >= FIRST_KEY {
            products = keys;
        }
    }
    if !ONE_FORMAT && first + BANDS > FIRST_VALUE {
        let values = multiply(VALUE, workgroup);
        if own_band(workgroup) >= FIRST_VALUE {
            products = values;
        }
    }
    return products;
}
