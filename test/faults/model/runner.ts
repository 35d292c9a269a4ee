import type { Product } from "../product/load";
import type { Owner } from "./clock";
import { Connection } from "./connection";
import type { Apply } from "./terraform";

/** One process of the product, as Terraform starts it for one resource. */
export class Runner implements Owner {
  isAlive = true;
  private readonly connections: Connection[] = [];

  constructor(
    readonly deploy: Apply,
    readonly pid: number,
    private readonly onExit: (error?: string) => void,
  ) {}

  start(product: Product, command: string, input: string): void {
    const { clock, random } = this.deploy.world;
    // A defect in the model ends the whole run, and must not pass for the product's own failure.
    const crash = (error: unknown): void =>
      void clock.after(0, () => {
        throw error;
      });
    clock.after(random.between(150, 400), () => product(this).run(command, input).then(this.exit, crash), this);
  }

  connect(address: string): Connection {
    const connection = new Connection(this, this.deploy.world.machine(address));
    this.connections.push(connection);
    return connection;
  }

  readonly exit = (error?: string): void => {
    if (!this.isAlive) return;
    this.isAlive = false;
    for (const connection of this.connections) connection.drop(false);
    this.onExit(error);
  };
}
