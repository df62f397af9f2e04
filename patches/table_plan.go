package patches

import "slices"

// The group "plan" is on only in the processes of `torch-npu-go plan`.

func inPlan(entries ...[]Entry) []Entry {
	all := onBuiltin(entries...)
	for i := range all {
		all[i].Action, all[i].Source, all[i].Versions = Wrap, "._plan."+all[i].Source, since("2.7")
	}
	return all
}

func absentRanks() []Entry {
	const c10d = "torch.distributed.distributed_c10d"
	return inPlan(
		[]Entry{{
			Target: c10d + ":_new_process_group_helper", Source: "groups:new_group",
			Reason: "Gloo would wait for absent ranks, so the built-in backend serves such a group's CPU tensors.",
		}},
		alsoIn(c10d, each("broadcast_object_list scatter_object_list send_object_list recv_object_list", Entry{
			Target: "torch.distributed:*", Source: "groups:*", Reason: "An absent rank sends no pickle to read.",
		})),
		[]Entry{{
			Target: "torch.distributed:TCPStore.__init__", Source: "stores:tcp_store",
			Reason: "The store is on this machine, has a server even without rank 0, and waits for no workers.",
		}, {
			Target: "torch.distributed:FileStore.__init__", Source: "stores:file_store",
			Reason: "The last rank that runs removes the file.",
		}, {
			Target: c10d + ":_store_based_barrier", Source: "stores:barrier", Reason: "It would wait for absent ranks.",
		}, {
			Target: "torch.distributed:Store.add", Source: "stores:add", Reason: "Absent ranks add too, so that a counter reaches the job's size.",
		}},
		each("get multi_get wait", Entry{
			Target: "torch.distributed:Store.*", Source: "stores:read",
			Reason: "A key that ends in an absent rank's number has the value of a present rank's.",
		}),
	)
}

func plannedSteps() []Entry {
	const drives = "It drives several optimizers, or one several times, in one step."
	return inPlan(
		[]Entry{{
			Target: "torch.optim.optimizer:Optimizer.profile_hook_step", Source: "steps:count_optimizers",
			Reason: "The process ends after `--steps` steps.",
		}, {
			Target: "torch.optim.optimizer:Optimizer._patch_step_function", Source: "steps:note_optimizer",
			Reason: "A step is over when every optimizer that has gradients has taken it.",
		}, {
			Target: "torch.distributed.checkpoint.state_dict:_init_optim_state", Source: "steps:leave_uncounted",
			Reason: "It steps only to make the optimizer's state.",
		}, {
			Target: "torch.autograd:backward", Source: "steps:count_backward",
			Reason: "A loop that takes no optimizer's step would run to its own end, which may be days away.",
		},
			{Target: "deepspeed.runtime.engine:DeepSpeedEngine._take_model_step", Source: "steps:count", Reason: drives},
			{Target: "megatron.core.optimizer.layer_wise_optimizer:LayerWiseDistributedOptimizer.step", Source: "steps:count", Reason: drives},
		},
		each("MixedPrecisionOptimizer FP32Optimizer ChainedOptimizer", Entry{
			Target: "megatron.core.optimizer.optimizer:*.step", Source: "steps:count", Reason: drives,
		}),
	)
}

func plannedOffload() []Entry {
	return inPlan(each("adam.cpu_adam:CPUAdam adagrad.cpu_adagrad:CPUAdagrad lion.cpu_lion:CPULion", Entry{
		Target: "deepspeed.ops.*Builder", Source: "offload:idle_builder",
		Reason: "Its extension would write to hollow tensors, and so take all the memory that they stand for.",
	}))
}

func plannedCheckpoints() []Entry {
	const shadowed = "What is saved goes to a file that ends with the job, and is read back from there."
	const kept = "A checkpoint that is really there is neither overwritten, moved nor removed."
	return inPlan(
		essential(slices.Concat(
			alsoIn("torch.serialization", each("save load", Entry{Target: "torch:*", Source: "checkpoints:*", Reason: shadowed})),
			each("builtins io", Entry{Target: "*:open", Source: "files:open_file", Reason: "No checkpoint is written, and no file that was there before the plan."}),
			each("remove unlink", Entry{Target: "os:*", Source: "files:remove", Reason: kept}),
			each("rename replace", Entry{Target: "os:*", Source: "files:rename", Reason: kept}),
			each("link symlink", Entry{Target: "os:*", Source: "files:link", Reason: kept}),
			each("copymode copystat", Entry{Target: "shutil:*", Source: "files:copy_attributes", Reason: kept}),
			[]Entry{
				{Target: "shutil:copyfile", Source: "files:copy_file", Reason: kept},
				{Target: "shutil:rmtree", Source: "files:remove_tree", Reason: kept},
				{Target: "os:stat", Source: "files:stat", Reason: "A script finds the checkpoint that it has just saved."},
			},
		)),
		each("save load", Entry{Target: "safetensors.torch:*_file", Source: "checkpoints:*_safetensors", Reason: shadowed}),
		each(`
			accelerate.accelerator:Accelerator.save_model accelerate.accelerator:Accelerator.save_state
			deepspeed.runtime.engine:DeepSpeedEngine.save_checkpoint deepspeed.runtime.engine:DeepSpeedEngine.save_16bit_model
			lightning.pytorch.trainer.trainer:Trainer.save_checkpoint pytorch_lightning.trainer.trainer:Trainer.save_checkpoint
			megatron.core.dist_checkpointing.serialization:save megatron.training.checkpointing:save_checkpoint
			peft.peft_model:PeftModel.save_pretrained transformers.modeling_utils:PreTrainedModel.save_pretrained
			transformers.trainer:Trainer._save_checkpoint transformers.trainer:Trainer.save_model`, Entry{
			Target: "*", Source: "checkpoints:skip", Reason: "It would leave a folder that looks like a checkpoint, or remove an older one.",
		}),
		[]Entry{{
			Target: "torch.distributed.checkpoint.state_dict_saver:_save_state_dict", Source: "checkpoints:skip_distributed",
			Reason: "`save` and `async_save` both end here, and write nothing.",
		}},
	)
}

func plannedWeights() []Entry {
	const modeling, reason = "transformers.modeling_utils:", "`from_pretrained` needs only the config, and gets invented weights."
	return inPlan([]Entry{
		{Target: modeling + "_get_resolved_checkpoint_files", Source: "weights:resolve_files", Reason: reason},
		{Target: modeling + "PreTrainedModel._load_pretrained_model", Source: "weights:note_model", Reason: reason},
		{Target: modeling + "load_state_dict", Source: "weights:read_file", Reason: reason},
		{Target: "huggingface_hub._snapshot_download:snapshot_download", Source: "weights:download_no_weights", Reason: "It leaves out the files of weights."},
	})
}
