fn first_crossing(thread: i32) {
    var t1 = 0;
    let t2 = i32(inputs[2]) + thread * 2;
    let t3 = i32(inputs[3]);
    let t4 = i32(inputs[4]);
    let limit = bitcast<f32>(inputs[5]);
    var left = false;
    var level = 0.0;
    for (var t = 0; t < t3; t++) {
        let value = bitcast<f32>(inputs[t4 + t]);
        let level_1 = level + bitcast<f32>(inputs[t2 + (t & 1)]) * (value - level);
        if limit < level_1 {
            t1 = t;
            left = true;
            break;
        }
        level = level_1;
    }
    if !left {
        t1 = -1;
    }
    results[thread] = u32(t1);
}
