import { LoadingCache } from "./cache.js";

export function createProfiles(backend) {
  const cache = new LoadingCache((id) => backend.read(id), { ttl: 60_000 });
  return {
    read: (id) => cache.get(id),
    async save(id, profile) {
      await backend.write(id, profile);
      cache.invalidate(id);
    },
  };
}
