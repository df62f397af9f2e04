"""A Lightning script for four GPUs: `lightning_job.py STRATEGY` trains, then resumes halfway."""

import json
import sys
from pathlib import Path

import torch
from torch import nn

RANKS, STEPS = 4, 6


def make_problem():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(8, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 1))
    x = torch.randn(4 * RANKS, 8)
    return net, x, x.sum(1, keepdim=True)


def make_optimizer(parameters):
    return torch.optim.AdamW(parameters, lr=1e-2)


def main(strategy):
    import lightning

    class Regression(lightning.LightningModule):
        def __init__(self, net):
            super().__init__()
            self.net, self.losses = net, []

        def training_step(self, batch):
            assert batch[0].is_cuda
            loss = nn.functional.mse_loss(self.net(batch[0]).float(), batch[1].float())
            self.losses.append(self.all_gather(loss.detach()).mean().item())
            return loss

        def configure_optimizers(self):
            return make_optimizer(self.parameters())

    def fit(**options):
        net, *data = make_problem()
        every_third = lightning.pytorch.callbacks.ModelCheckpoint(
            "checkpoints", "{epoch}", save_top_k=-1, every_n_epochs=STEPS // 2
        )
        trainer = lightning.Trainer(
            accelerator="cuda",
            devices=RANKS,
            strategy=strategy,
            precision="bf16-mixed",
            max_epochs=STEPS,
            callbacks=[every_third],
            logger=False,
            enable_progress_bar=False,
        )
        model = Regression(net)
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*data), batch_size=4)
        trainer.fit(model, loader, **options)
        return model.losses

    losses = fit(), fit(ckpt_path=f"checkpoints/epoch={STEPS // 2 - 1}.ckpt")
    if torch.distributed.get_rank() == 0:
        Path("losses.json").write_text(json.dumps(losses))


if __name__ == "__main__":
    main(sys.argv[1])
