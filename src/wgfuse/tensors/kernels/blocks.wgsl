// Matrix products on a software adapter, for which a barrier costs more than it saves.
// A thread computes 8 × 8 sums by itself. It calls the same functions as tiles.wgsl.

fn run(workgroup: u32) {
    let quads = (vec2(rows(), columns()) + 3) / 4;
    let blocks = (quads + 1) / 2;
    let number = workgroup * THREADS + thread;
    let batch = number / (blocks.x * blocks.y);
    if batch >= batches() {
        return;
    }
    let near = vec2(number / blocks.y % blocks.x, number % blocks.y) * 2;
    var sums = mat4x4f();
    var beside = mat4x4f();
    var under = mat4x4f();
    var opposite = mat4x4f();
    for (var step = 0u; step * 4 < depth(); step++) {
        var a = mat4x4f();
        var b = mat4x4f();
        var far_a = mat4x4f();
        var far_b = mat4x4f();
        // Written out, these two passes would take twice as long to compile.
        for (var second = 0u; second < 2 + wg_zero; second++) {
            let quad = min(near + second, quads - 1);
            a = far_a;
            b = far_b;
            far_a = transpose(left_block(batch, quad.x, step));
            far_b = right_block(batch, quad.y, step);
        }
        sums += b * a;
        beside += far_b * a;
        under += b * far_a;
        opposite += far_b * far_a;
    }
    var parts = array(sums, beside, under, opposite);
    for (var at = 0u; at < 64; at += PAIR) {
        let cell = near * 4 + vec2(at / 8, at % 8);
        let total = parts[at / 32 * 2 + at / 4 % 2][at / 8 % 4];
        if cell.x < rows() && cell.y < columns() {
            epilogue(batch, cell.x, cell.y / PAIR, total[at % 4], total[at % 4 + PAIR - 1]);
        }
    }
}
