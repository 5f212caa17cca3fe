// A subgroup adds up its own lanes, if they are neighbours in one team. WebGPU promises neither
// that nor any size, so each subgroup finds out for itself.

fn presum(share: vec4f) -> Presum {
    let sum = subgroupAdd(share);
    let size = subgroupAdd(1u);
    let first = subgroupMin(thread);
    let last = subgroupMax(thread);
    if last - first + 1 == size && first / LANES == last / LANES {
        return Presum(sum, size);
    }
    return Presum(share, 1u);
}
