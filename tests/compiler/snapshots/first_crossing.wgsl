fn first_crossing(thread: i32) {
    let saved = 2 * wg_threads + wg_slot;  // In scratch, with a stride.
    var t1 = 0;
    var resume = wg_place;
    var fuel = wg_fuel();
    let t2 = i32(inputs[2]) + thread * 2;
    let t3 = i32(inputs[3]);
    let t4 = i32(inputs[4]);
    let limit = bitcast<f32>(inputs[5]);
    var left = false;
    var level = 0.0;
    if resume == 0 {
        left = false;
        level = 0.0;
    }
    var start = 0;
    let t5 = resume;
    if 0 < t5 {
        left = bool(scratch[saved + 0 * wg_threads]);
        level = bitcast<f32>(scratch[saved + 1 * wg_threads]);
        t1 = i32(scratch[saved + 2 * wg_threads]);
        resume = 0;
        start = i32(scratch[saved + 3 * wg_threads]);
    }
    let t6 = i32(u32(max(fuel, 0) + 1) / u32(2));
    let t7 = start + min(t3 - start, t6);
    var reached = start;
    for (var t = start; t < t7; t++) {
        let t8 = wg_fence(level);
        let value = bitcast<f32>(inputs[t4 + t]);
        let level_1 = wg_fence(t8 + bitcast<f32>(inputs[t2 + (t & 1)]) * wg_fence(value - t8));
        if wg_lt(limit, level_1) {
            t1 = t;
            left = true;
            break;
        }
        level = level_1;
        reached = t + 1;
    }
    let t9 = reached - start;
    if t9 == t6 {
        scratch[saved + 0 * wg_threads] = u32(left);
        scratch[saved + 1 * wg_threads] = bitcast<u32>(level);
        scratch[saved + 2 * wg_threads] = u32(t1);
        scratch[saved + 3 * wg_threads] = u32(reached);
        wg_pause(1, (f32(reached) / max(f32(t3), 1.0)));
        return;
    }
    fuel = fuel - (t9 + 1) * 2;
    if !left {
        t1 = -1;
    }
    let t10 = wg_to_i64_i32(t1);
    let t11 = thread * 2;
    results[t11] = t10.x;
    results[t11 + 1] = t10.y;
    fuel = fuel - 3;
    wg_unspent = fuel;
}
