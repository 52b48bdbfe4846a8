//! The size of the cache that kernels cut their work to fit.

use std::sync::LazyLock;

/// Floats that one core's second-level cache holds.
pub(super) fn cache_floats() -> usize {
    // CPUID traps in a virtual machine, so it is asked once.
    static KIBIBYTES: LazyLock<usize> = LazyLock::new(|| kibibytes().unwrap_or(1024).clamp(256, 2048));
    *KIBIBYTES * 1024 / size_of::<f32>()
}

/// The list of caches comes first: in virtual machines on Intel's servers, the older summary says 256 for any size.
#[cfg(target_arch = "x86_64")]
fn kibibytes() -> Option<usize> {
    let cpuid = raw_cpuid::CpuId::new();
    let listed = cpuid.get_cache_parameters().and_then(|mut caches| caches.find(|cache| cache.level() == 2));
    let lines = |cache: &raw_cpuid::CacheParameter| {
        cache.sets() * cache.associativity() * cache.physical_line_partitions()
    };
    listed
        .map(|cache| lines(&cache) * cache.coherency_line_size() / 1024)
        .or_else(|| cpuid.get_l2_l3_cache_and_tlb_info().map(|summary| summary.l2cache_size().into()))
}

#[cfg(not(target_arch = "x86_64"))]
fn kibibytes() -> Option<usize> {
    None
}
