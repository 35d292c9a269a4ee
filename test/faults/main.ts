// Runs FAULTS_COUNT schedules from FAULTS_SEED on. By default that is every fault at every step, once.
import { Campaign, describe } from "./campaign";
import { loadProduct } from "./product/load";
import { setting } from "./settings";
import { STORIES } from "./stories";

async function main(): Promise<void> {
  const campaign = await Campaign.of(await loadProduct(), STORIES);
  const { timetable } = campaign;
  const [first, count] = [setting("FAULTS_SEED", 0), setting("FAULTS_COUNT", timetable.size)];
  console.log(`${count} schedules from seed ${first}; a lap has ${timetable.size}`);
  let failed = 0;
  for (let i = 1; i <= count; i++) {
    const finding = await campaign.run(timetable.schedule(first + i - 1));
    if (count === 1) console.log(finding.transcript.join("\n"));
    if (finding.violations.length > 0) {
      failed++;
      console.log(describe(finding));
    }
    if (i % 500 === 0 || i === count) console.log(`${i} run, ${failed} failed, in ${process.uptime().toFixed(0)} s`);
  }
  process.exitCode = Number(failed > 0);
}

void main();
