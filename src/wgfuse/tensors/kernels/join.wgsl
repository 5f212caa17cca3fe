fn $name(partial: u32) -> u32 {
    partials[thread] = partial;
    for (var half = LANES / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if lane() < half {
            partials[thread] = $combine(partials[thread], partials[thread + half * SPACING]);
        }
    }
    workgroupBarrier();
    let total = partials[thread - lane() * SPACING];
    workgroupBarrier();
    return total;
}
