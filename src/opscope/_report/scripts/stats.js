// Statistics helpers. The histogram buckets and the percentiles match _profile/stats.py.

export function bucketStart(bucket) {
  const shift = Math.max((bucket >> 5) - 1, 0);
  return (bucket - shift * 32) * 2 ** shift;
}

export function mean(stats) {
  return stats.count ? stats.total_ns / stats.count : null;
}

export function percentile(stats, q) {
  if (!stats.buckets.length || stats.min_ns === null || stats.max_ns === null) {
    return q === 50 ? stats.median_ns ?? null : null;
  }
  const count = sum(stats.bucket_counts);
  let rank = Math.ceil(q * count / 100);
  if (rank <= 1) return stats.min_ns;
  if (rank >= count) return stats.max_ns;
  const bucket = stats.buckets.find((_, at) => (rank -= stats.bucket_counts[at]) <= 0);
  const middle = Math.floor((bucketStart(bucket) + bucketStart(bucket + 1)) / 2);
  return Math.min(Math.max(middle, stats.min_ns), stats.max_ns);
}

export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

// These two avoid `Math.min(...values)`, which overflows the stack for a long array.

export function least(values) {
  return values.reduce((best, value) => Math.min(best, value), Infinity);
}

export function greatest(values) {
  return values.reduce((best, value) => Math.max(best, value), -Infinity);
}

export function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
