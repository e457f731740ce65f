import { toMilliseconds } from "./duration.js";
import { Heap } from "./heap.js";
import { byDueTime } from "./order.js";

export class Scheduler {
  #queue = new Heap(byDueTime);
  #now = 0;
  #sequence = 0;

  schedule(name, delay) {
    const due = this.#now + toMilliseconds(delay);
    this.#queue.push({ name, due, sequence: this.#sequence++ });
  }

  postpone(name, delay) {
    const job = this.#queue.extract((candidate) => candidate.name === name);
    if (!job) return;
    job.due += toMilliseconds(delay);
    this.#queue.push(job);
  }

  drain(run) {
    for (let job = this.#queue.pop(); job; job = this.#queue.pop()) {
      if (job.due < this.#now) {
        throw new Error(`time ran backwards: ${job.name} was due at ${job.due} ms`);
      }
      this.#now = job.due;
      run(job.name, job.due);
    }
  }
}
