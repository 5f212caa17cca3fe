// With no optional feature, all of a team's sum goes through workgroup memory.

fn presum(share: vec4f) -> Presum {
    return Presum(share, 1u);
}
