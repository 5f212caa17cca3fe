// Every lane takes the last step for itself. If one thread wrote the total and all then read it,
// Metal on the M1 could move that read above the barrier (wgpu 4500).
fn $name(partial: u32) -> u32 {
    partials[thread] = partial;
    for (var half = LANES / 2; half > 1; half /= 2) {
        workgroupBarrier();
        if lane() < half {
            partials[thread] = $combine(partials[thread], partials[thread + half * SPACING]);
        }
    }
    workgroupBarrier();
    let first = thread - lane() * SPACING;
    let total = $combine(partials[first], partials[first + SPACING]);
    workgroupBarrier();
    return total;
}
